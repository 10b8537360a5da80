"""storage-io: emulated accelerators that read real files from disk."""
