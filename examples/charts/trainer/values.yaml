image: rayproject/ray:2.58.0-py311
workers: 0
epochs: 3
