from itertools import count

from load import busy


def create_app():
    numbers = count(1)

    def app(environ, start_response):
        start_response("200 OK", [])
        return [(busy() if environ["PATH_INFO"] == "/busy" else str(next(numbers))).encode()]

    return app
