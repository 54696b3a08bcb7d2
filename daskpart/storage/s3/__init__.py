"""S3-compatible storage, on s3fs's client.

s3fs's own files and folders would not do: each open file holds 50 MiB, most calls ask about an object before they
touch it, a missing bucket is created, and copies run one after the other.
"""
