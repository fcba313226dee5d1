# m: how much narrower and wider than the goal an object may be, for the grasp to succeed.
float64 inner 0.005
float64 outer 0.005
