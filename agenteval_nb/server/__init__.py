"""The server that runs are pushed to, and browsed on."""
