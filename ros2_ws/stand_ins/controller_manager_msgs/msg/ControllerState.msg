# The fields that Humble and Jazzy share, as far as PAV uses them.
string name
string state
string type
string[] claimed_interfaces
