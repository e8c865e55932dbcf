from single_threaded import one_algebra_thread

__all__ = ["one_algebra_thread"]
