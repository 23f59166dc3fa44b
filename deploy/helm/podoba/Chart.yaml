apiVersion: v2
name: podoba
description: Self-hosted image search. Bring your own Redis, Qdrant and S3 bucket.
type: application
version: 0.1.0
appVersion: 0.1.0
