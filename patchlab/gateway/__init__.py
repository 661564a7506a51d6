"""A sandbox's only way out when its network is closed: HAProxy, in a container of its own, behind Unix sockets."""
