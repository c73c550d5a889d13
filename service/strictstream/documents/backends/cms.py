"""Unwraps CMS signed data (S/MIME, `.p7m`) with asn1crypto. Signatures are not verified."""

from asn1crypto.cms import ContentInfo

from strictstream.text.errors import UnreadableError


def extract_signed_content(content: bytes) -> bytes:
    try:
        container = ContentInfo.load(content)
        if container["content_type"].native != "signed_data":
            raise UnreadableError("the message is encrypted with S/MIME: resend it unencrypted")
        signed_content = container["content"]["encap_content_info"]["content"].native
    except ValueError, TypeError:
        raise UnreadableError("the S/MIME data is truncated or corrupt") from None
    if not isinstance(signed_content, bytes):
        raise UnreadableError("the file is a detached signature or a certificate, without the signed content")
    return signed_content
