"""Action-chunking policies, in this process or behind a websocket."""
