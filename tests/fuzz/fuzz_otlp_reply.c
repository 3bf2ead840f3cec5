/* Any answer of a receiver leaves a message that ends inside its buffer. */
#include <assert.h>

#include "cli/fleet/protocols.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (long status = 200; status <= 400; status += 200) {
		struct http_reply reply = { .status = status, .is_protobuf = true };

		reply.size = MIN(size, sizeof(reply.body) - 1);
		memcpy(reply.body, data, reply.size);
		otlp_protocol.read_reply(&reply);
		assert(strnlen(reply.body, sizeof(reply.body)) <= reply.size);
	}
	return 0;
}
