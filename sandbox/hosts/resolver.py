"""Serves DNS over UDP and TCP, with A records only."""

import socket
import socketserver
from collections.abc import Callable
from contextlib import suppress

import dns.exception
import dns.message
import dns.query
import dns.rcode
import dns.rdatatype
import dns.rrset

from .namespace import Namespace
from .serving import Background, BackgroundDatagrams

LookUp = Callable[[str], tuple[str, ...] | None]

TTL_SECONDS = 5
IDLE_SECONDS = 30


def answer(query: dns.message.Message, look_up: LookUp) -> dns.message.Message:
    response = dns.message.make_response(query, recursion_available=True)
    for question in query.question:
        found = look_up(question.name.to_text())
        if found is None:
            response.set_rcode(dns.rcode.NXDOMAIN)
        elif found and question.rdtype == dns.rdatatype.A:
            response.answer.append(dns.rrset.from_text(question.name, TTL_SECONDS, "IN", "A", *found))
    return response


class Resolver:
    def __init__(self, namespace: Namespace, address: str, look_up: LookUp) -> None:
        class OverUdp(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                packet, reply_socket = self.request
                with suppress(dns.exception.DNSException):
                    response = answer(dns.message.from_wire(packet), look_up)
                    reply_socket.sendto(response.to_wire(), self.client_address)

        class OverTcp(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                self.request.settimeout(IDLE_SECONDS)
                with suppress(EOFError, dns.exception.DNSException):
                    while True:
                        query, _ = dns.query.receive_tcp(self.request)
                        dns.query.send_tcp(self.request, answer(query, look_up))

        datagrams = namespace.new_socket(socket.SOCK_DGRAM)
        datagrams.bind((address, 53))
        self._servers = [
            BackgroundDatagrams(datagrams, OverUdp),
            Background(namespace.listen(address, 53), OverTcp),
        ]

    def close(self) -> None:
        for server in self._servers:
            server.close()
