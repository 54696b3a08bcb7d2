"""Files on local disks and object stores, and the native format."""
