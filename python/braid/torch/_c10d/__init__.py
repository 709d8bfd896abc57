"""The torch.distributed backend, which is imported when a program first asks for it.

`group` is the ProcessGroup. It forms by `meeting`, has `steps` turn each call into braid's operations, and returns a `work`.
"""
