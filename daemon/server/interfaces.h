/* The list of interfaces, and org.varlink.service, which describes them. */
#pragma once

#include "daemon/server/method.h"

extern const struct interface service_interface;

const struct interface *interface_find(const char *name, size_t length);
