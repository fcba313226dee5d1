# /pav/executor_status: on every change; reliable and transient local. A domain has room for one executor.
uint8 LOADING=0             # it takes no goal yet
uint8 READY=1

uint8 state
string loading              # while LOADING: what, as in "the policy and the verifier"
string process              # as in "process 4711 on lab-pc"
uint64 started              # ns of system time
string command_topic        # where its joint targets go
bool simulated              # whether it belongs to a simulated launch
