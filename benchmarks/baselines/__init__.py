"""The trainers that the harness is compared with. They import nothing of it."""
