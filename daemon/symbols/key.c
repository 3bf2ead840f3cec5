/* Writes and reads the keys of files. */
#include "daemon/symbols/key.h"

void hex_encode(const void *bytes, size_t size, char *text)
{
	static const char digits[] = "0123456789abcdef";

	for (const uint8_t *byte = bytes; size--; byte++) {
		*text++ = digits[*byte >> 4];
		*text++ = digits[*byte & 15];
	}
	*text = '\0';
}

const char *hex_copy(const char *text, char *copy, size_t size)
{
	while (--size && ((*text >= '0' && *text <= '9') || (*text >= 'a' && *text <= 'f')))
		*copy++ = *text++;
	*copy = '\0';
	return text;
}

struct key_text file_key_format(const struct file_key *key)
{
	struct key_text formatted;

	snprintf(formatted.text, sizeof(formatted.text), "%s-%s-%s-%s", key->build_id, key->digest,
		 key->variant, key->bias);
	return formatted;
}

const char *file_key_parse(const char *text, struct file_key *ret)
{
	text = hex_copy(text, ret->build_id, sizeof(ret->build_id));
	if (*text++ != '-')
		return NULL;
	text = hex_copy(text, ret->digest, sizeof(ret->digest));
	if (*text++ != '-' || strlen(ret->digest) != DIGEST_SIZE - 1)
		return NULL;
	text = hex_copy(text, ret->variant, sizeof(ret->variant));
	if (*text++ != '-')
		return NULL;
	return hex_copy(text, ret->bias, sizeof(ret->bias));
}

bool file_key_of_object(const char *object_key, struct file_key *ret)
{
	const char *rest = skip_prefix(object_key, FILE_PREFIX);

	rest = rest ? file_key_parse(rest, ret) : NULL;
	return rest && *rest == ':';
}
