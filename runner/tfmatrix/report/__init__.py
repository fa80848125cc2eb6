"""What people read: one file a format, all made from one `Report`."""
