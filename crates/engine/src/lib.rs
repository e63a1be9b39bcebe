//! The graph, scheduler, target limits and workers of Winddown.
