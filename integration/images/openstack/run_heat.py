"""Runs Heat's API and engine.

Heat sleeps for a second after it starts each leaf of a graph, and has no setting for that.
LEAF_SLEEP shortens that one sleep to so many seconds.
"""

from heat.cmd import all as heat_all  # First, because it patches the standard library.

import os
import types

import eventlet
from heat.engine import stack

if "LEAF_SLEEP" in os.environ:

    def sleep(seconds):
        eventlet.sleep(min(seconds, float(os.environ["LEAF_SLEEP"])))

    stack.eventlet = types.SimpleNamespace(**{**vars(eventlet), "sleep": sleep})

heat_all.main()
