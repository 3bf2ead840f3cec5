/* Says to an opener which file a stored object is. Each is false if it is known to have none. */
#pragma once

#include "daemon/symbols/state.h"

bool describe_file(struct symbols *symbols, const struct dict *dict, const struct object *object,
		   struct helper_request *request);
bool describe_kernel(const struct dict *dict, const struct object *object,
		     struct helper_request *request);
/* Either of them, in a request for lines. */
bool describe_dwarf(struct symbols *symbols, const struct dict *dict, uint32_t object,
		    struct helper_request *request);
