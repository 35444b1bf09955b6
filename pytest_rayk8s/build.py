"""Builders of manifests.

Each returns a plain dict that is small enough for a 2-core runner, with a unique name unless it is given one.
"""

from .builders.batch import job
from .builders.common import GPU as GPU
from .builders.common import Amount as Amount
from .builders.common import Built as Built
from .builders.common import ClusterManifest as ClusterManifest
from .builders.common import JobManifest as JobManifest
from .builders.common import Named as Named
from .builders.common import Priority as Priority
from .builders.common import RayJobManifest as RayJobManifest
from .builders.common import ServiceManifest as ServiceManifest
from .builders.common import as_quantities as as_quantities
from .builders.common import as_quantity as as_quantity
from .builders.common import priority_class as priority_class
from .builders.common import priority_in as priority_in
from .builders.common import unique as unique
from .builders.ray import ClusterOptions as ClusterOptions
from .builders.ray import ray_cluster, ray_job, ray_service
from .builders.training import pytorch_job, train_job
from .builders.wrappers import WrapperApi as WrapperApi
from .builders.wrappers import appwrapper
from .builders.wrappers import demand as demand
from .ray_images import default_ray_image as default_ray_image
from .ray_images import ray_groups as ray_groups
from .ray_images import replace_image as replace_image

__all__ = ["appwrapper", "job", "pytorch_job", "ray_cluster", "ray_job", "ray_service", "train_job"]
