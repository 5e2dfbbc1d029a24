"""`verify run`, which proves that an unchanged script resumes bit for bit."""
