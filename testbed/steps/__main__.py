"""What a Command runs. It starts for each step, so it imports next to nothing."""

import sys

from testbed.steps import client

if sys.argv[1] == "delete":  # Pulumi has stored its tasks, since no program may be there to offer them
    import json

    from testbed.steps import worker

    order = json.load(sys.stdin)
    worker.work(order, order["tasks"], is_removal=True)
sys.exit(client.ask())
