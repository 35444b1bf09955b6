apiVersion: v2
name: trainer
description: A small Ray cluster and its settings
version: 0.1.0
