"""The server side: policies as backends, and the websocket server around them."""
