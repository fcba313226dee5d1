rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  duration:
    nanoseconds: 733333339
  files:
  - duration:
      nanoseconds: 733333337
    message_count: 16
    path: bag_v1_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1798267178243386282
  - duration:
      nanoseconds: 0
    message_count: 1
    path: pav-added_1.mcap
    starting_time:
      nanoseconds_since_epoch: 1798267178976719620
  - duration:
      nanoseconds: 0
    message_count: 1
    path: pav-added_2.mcap
    starting_time:
      nanoseconds_since_epoch: 1798267178976719621
  message_count: 18
  relative_file_paths:
  - bag_v1_0.mcap
  - pav-added_1.mcap
  - pav-added_2.mcap
  starting_time:
    nanoseconds_since_epoch: 1798267178243386282
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 2
    topic_metadata:
      name: /pav/episode
      offered_qos_profiles: ''
      serialization_format: cdr
      type: pav_msgs/msg/Episode
  - message_count: 3
    topic_metadata:
      name: /pav/boundary
      offered_qos_profiles: ''
      serialization_format: cdr
      type: pav_msgs/msg/Boundary
  - message_count: 1
    topic_metadata:
      name: /pav/decision
      offered_qos_profiles: ''
      serialization_format: cdr
      type: pav_msgs/msg/Decision
  - message_count: 10
    topic_metadata:
      name: /pav/step
      offered_qos_profiles: ''
      serialization_format: cdr
      type: pav_msgs/msg/Step
  - message_count: 1
    topic_metadata:
      name: /pav/contexts
      offered_qos_profiles: ''
      serialization_format: cdr
      type: pav_msgs/msg/Contexts
  - message_count: 1
    topic_metadata:
      name: /pav/labels
      offered_qos_profiles: ''
      serialization_format: cdr
      type: pav_msgs/msg/Label
  version: 5
