"""An encoder, a policy and a stage, as a package of your own would have them."""

from mylab.bag import BagEncoder
from mylab.curious import Curious
from mylab.naming import NamingStage

__all__ = ["BagEncoder", "Curious", "NamingStage"]
