"""Runs Keystone. Below /brief it is the same Keystone, but issues tokens that a test can outlive."""

from wsgiref import simple_server, util

from keystone import conf
from keystone.server import wsgi

keystone = wsgi.initialize_public_application()


def application(environ, start_response):
    is_brief = environ["PATH_INFO"].startswith("/brief/")
    if is_brief:
        util.shift_path_info(environ)
    # The server takes one request at a time.
    conf.CONF.set_override("expiration", 15 if is_brief else 3600, group="token")
    return keystone(environ, start_response)


simple_server.make_server("", 5000, application).serve_forever()
