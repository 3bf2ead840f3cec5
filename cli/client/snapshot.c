#include "cli/client/snapshot.h"

#include <resolv.h>

struct download {
	FILE *stream;
	uint64_t bytes;
};

static int save_piece(void *data, const json_t *reply, struct error *error)
{
	const char *text = json_text(reply, "data");
	size_t length = strlen(text);
	__autofree uint8_t *bytes = malloc(length + 1);
	struct download *download = data;
	ssize_t size;

	if (!bytes)
		return -ENOMEM;
	size = b64_pton(text, bytes, length + 1);
	if (size < 0)
		return error_set(error, -EIO, "the daemon sent a garbled snapshot");
	download->bytes += (uint64_t)size;
	return fwrite(bytes, 1, (size_t)size, download->stream) == (size_t)size ? 0 : -errno;
}

int snapshot_fetch(struct client *client, const json_t *query, FILE *stream, json_t **ret,
		   struct error *error)
{
	json_auto_t *parameters = json_pack("{sO}", "query", query);
	struct download download = { .stream = stream };
	int r;

	if (!parameters)
		return -ENOMEM;
	r = client_stream(client, "io.profd.store.Snapshot", parameters, save_piece, &download, ret,
			  error);
	if (r == 0 && download.bytes != json_u64(*ret, "bytes"))
		return error_set(error, -EIO,
				 "the daemon sent only part of the snapshot; try again");
	return r;
}
