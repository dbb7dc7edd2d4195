"""What a plan gives a variable whose value it cannot know. Each is filled in when a command gets its variables."""

CONTEXT = "testbed:context"
# It is followed by an add-on's name, and stands for the address of its forward that has the variable.
FORWARD = "testbed:forward:"
FREE_NODE_PORT = "testbed:free-node-port"
# It is followed by a text, and stands for the path of a file that holds that.
FILE = "testbed:file:"
