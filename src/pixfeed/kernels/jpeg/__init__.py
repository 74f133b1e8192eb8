"""The fast path for baseline JPEG. It equals libjpeg-turbo bit for bit, or declines the file."""
