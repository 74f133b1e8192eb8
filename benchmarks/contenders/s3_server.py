"""moto's S3 server on loopback, with a delay before every answer: `python -m … SECONDS`. It prints its port."""

import logging
import sys
import threading
import time
from typing import Any

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server


def main(delay: float) -> None:
    moto = create_backend_app("s3")

    def answer(request: Any, start_response: Any) -> Any:
        time.sleep(delay)
        return moto(request, start_response)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, answer, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()  # It ends with the process that started it.


if __name__ == "__main__":
    main(float(sys.argv[1]))
