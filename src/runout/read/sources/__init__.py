"""Where data comes from: files and archives, request bodies, and parts of large inputs."""
