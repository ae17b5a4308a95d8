"""How the sandbox reads a request."""

import io

from werkzeug.test import create_environ

from keelson_sandbox.aws import call


def test_a_body_of_unknown_length_is_read_whole_but_in_pieces():
    sizes, body = [], bytes(range(256)) * 4096

    class Chunked(io.BytesIO):
        def read(self, size=None):
            sizes.append(size)
            return super().read(size)

    environ = create_environ("/backups/large.db", method="PUT", headers={"Transfer-Encoding": "chunked"})
    environ |= {"wsgi.input": Chunked(body), "wsgi.input_terminated": True}
    assert call.read(environ).request.get_data() == body
    assert all(size and 0 < size < len(body) for size in sizes)
