"""What a plan gives a variable whose value it cannot know. Each is filled in when a command gets its variables."""

CONTEXT = "testbed:context"
# The address of the forward that has the variable's name.
FORWARD = "testbed:forward"
FREE_NODE_PORT = "testbed:free-node-port"
# It is followed by a text, and stands for the path of a file that holds that.
FILE = "testbed:file:"
