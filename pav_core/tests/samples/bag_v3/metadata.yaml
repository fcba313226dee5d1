{
  "rosbag2_bagfile_information": {
    "relative_file_paths": [
      "bag_v3_0.mcap",
      "pav-added_1.mcap"
    ],
    "version": 5,
    "storage_identifier": "mcap",
    "starting_time": {
      "nanoseconds_since_epoch": 1798610676792641732
    },
    "duration": {
      "nanoseconds": 1466666675
    },
    "message_count": 39,
    "topics_with_message_count": [
      {
        "topic_metadata": {
          "name": "/pav/episode_details",
          "type": "pav_msgs/msg/EpisodeDetails",
          "serialization_format": "cdr",
          "offered_qos_profiles": ""
        },
        "message_count": 2
      },
      {
        "topic_metadata": {
          "name": "/pav/episode_notes",
          "type": "pav_msgs/msg/EpisodeNotes",
          "serialization_format": "cdr",
          "offered_qos_profiles": ""
        },
        "message_count": 2
      },
      {
        "topic_metadata": {
          "name": "/pav/episode",
          "type": "pav_msgs/msg/Episode",
          "serialization_format": "cdr",
          "offered_qos_profiles": ""
        },
        "message_count": 2
      },
      {
        "topic_metadata": {
          "name": "/pav/boundary",
          "type": "pav_msgs/msg/Boundary",
          "serialization_format": "cdr",
          "offered_qos_profiles": ""
        },
        "message_count": 5
      },
      {
        "topic_metadata": {
          "name": "/pav/choice",
          "type": "pav_msgs/msg/Choice",
          "serialization_format": "cdr",
          "offered_qos_profiles": ""
        },
        "message_count": 2
      },
      {
        "topic_metadata": {
          "name": "/pav/decision",
          "type": "pav_msgs/msg/Decision",
          "serialization_format": "cdr",
          "offered_qos_profiles": ""
        },
        "message_count": 2
      },
      {
        "topic_metadata": {
          "name": "/pav/step",
          "type": "pav_msgs/msg/Step",
          "serialization_format": "cdr",
          "offered_qos_profiles": ""
        },
        "message_count": 20
      },
      {
        "topic_metadata": {
          "name": "/pav/check",
          "type": "pav_msgs/msg/Check",
          "serialization_format": "cdr",
          "offered_qos_profiles": ""
        },
        "message_count": 2
      },
      {
        "topic_metadata": {
          "name": "/pav/reason",
          "type": "pav_msgs/msg/Reason",
          "serialization_format": "cdr",
          "offered_qos_profiles": ""
        },
        "message_count": 1
      },
      {
        "topic_metadata": {
          "name": "/pav/labels",
          "type": "pav_msgs/msg/Label",
          "serialization_format": "cdr",
          "offered_qos_profiles": ""
        },
        "message_count": 1
      }
    ],
    "compression_format": "",
    "compression_mode": "",
    "files": [
      {
        "path": "bag_v3_0.mcap",
        "starting_time": {
          "nanoseconds_since_epoch": 1798610676792641732
        },
        "duration": {
          "nanoseconds": 1466666674
        },
        "message_count": 38
      },
      {
        "path": "pav-added_1.mcap",
        "starting_time": {
          "nanoseconds_since_epoch": 1798610678259308407
        },
        "duration": {
          "nanoseconds": 0
        },
        "message_count": 1
      }
    ]
  }
}
