"""`verify`: proves that one command line resumes bit for bit."""
