"""What braid raises. A wrong dtype is a TypeError, and a wait that ran out is a TimeoutError."""


class Error(RuntimeError):
    """The base of braid's errors."""


class HorovodInternalError(Error):
    """The base of the errors that a collective gets from other processes."""


class InvalidError(Error, ValueError):
    """A bad setting, declaration or argument."""


class NotStartedError(Error, ValueError):
    """A call before start or init."""


class StoppedError(Error):
    """A call during or after stop."""


class SuspendedError(Error):
    """A call between suspend and resume."""


class ReadOnlyError(Error):
    """A write through a read-only communicator."""


class MismatchError(HorovodInternalError):
    """Processes passed different things under one name."""


class RefusedError(Error):
    """A push was not applied in full, such as one with NaN in it."""


class UnconfirmedError(Error):
    """Some pushes may or may not have been applied."""


class UnreachableError(Error):
    """The cluster or the other ranks were not found in time."""


class ShardLostError(HorovodInternalError):
    """A shard is gone, with its partitions or its sums."""


class FencedError(Error):
    """The job was restored, or went on without this trainer, which joins it again by itself."""


class DroppedError(Error):
    """The job was dropped, or started afresh by other trainers."""


class CheckpointError(Error):
    """A checkpoint is missing, damaged or of a newer format."""


class RankLostError(HorovodInternalError):
    """A rank has died, fallen silent, given up or left."""


class StalledError(HorovodInternalError):
    """Some ranks did not call an operation within the stall timeout."""


class ExcludedError(Error, ValueError):
    """This rank is not among those chosen for a group."""


class ResizedError(Error):
    """A newcomer waits for an elastic group to form anew."""


class ForkedError(Error):
    """A call in a process that was forked after braid had been used."""


class InternalError(HorovodInternalError):
    """A fault in braid, or a lack of descriptors or of a shard's memory."""
