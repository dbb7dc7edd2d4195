"""The Pulumi program: Pulumi's config, then a Testbed, then its outputs."""

import gc
import os
import sys
from typing import cast

gc.set_threshold(100_000)  # a tenth of a run would go to collecting, most of it during the imports

import pulumi

from testbed.clients import processes
from testbed.components import Testbed, TestbedArgs
from testbed.components._wiring import arguments, naming, own_program
from testbed.components.testbed import OUTPUTS
from testbed.state import instance

processes.die_with_pulumi()
with arguments.reported():
    stack = own_program.stack()
    _ = stack.settings  # so that a fault is named with the file or the flag that holds it
    if not os.environ.get(instance.CONSENT):
        instance.refuse_a_takeover(stack)

# Pulumi keeps each resource's stack trace, which would be a quarter of the state that it rewrites at every step.
sys.tracebacklimit = 1
try:
    whole = Testbed(naming.OWN, cast(TestbedArgs, stack.given))
finally:
    del sys.tracebacklimit
if not pulumi.runtime.is_dry_run():
    whole._registrar.begun.apply(lambda _: instance.remember(stack))
for name in OUTPUTS:
    pulumi.export(name, getattr(whole, name))
