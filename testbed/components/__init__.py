"""testbed's components, for any Pulumi program. What to install is decided in `testbed.catalog`; these register it."""

from testbed.components.addon import Addon, AddonArgs
from testbed.components.cluster import Cluster, ClusterArgs
from testbed.components.gpu_operator import GpuOperator, GpuOperatorArgs
from testbed.components.grove import Grove, GroveArgs
from testbed.components.images import Images, ImagesArgs
from testbed.components.inference import Inference, InferenceArgs
from testbed.components.runtimes import Runtimes, RuntimesArgs
from testbed.components.scheduler import Scheduler, SchedulerArgs
from testbed.components.testbed import Testbed, TestbedArgs
from testbed.components.trainer import Trainer, TrainerArgs

__all__ = [
    "Addon",
    "AddonArgs",
    "Cluster",
    "ClusterArgs",
    "GpuOperator",
    "GpuOperatorArgs",
    "Grove",
    "GroveArgs",
    "Images",
    "ImagesArgs",
    "Inference",
    "InferenceArgs",
    "Runtimes",
    "RuntimesArgs",
    "Scheduler",
    "SchedulerArgs",
    "Testbed",
    "TestbedArgs",
    "Trainer",
    "TrainerArgs",
]
