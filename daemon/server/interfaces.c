#include "daemon/server/interfaces.h"

#include "version.h"

static const struct interface *const interfaces[] = {
	&service_interface,   &daemon_interface,    &profile_interface,	 &latency_interface,
	&probes_interface,    &waits_interface,	    &blockers_interface, &locks_interface,
	&cgroups_interface,   &processes_interface, &symbols_interface,	 &annotate_interface,
	&store_interface,     &metrics_interface,   &machine_interface,	 &memory_interface,
	&incidents_interface,
};

const struct interface *interface_find(const char *name, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(interfaces); i++)
		if (strlen(interfaces[i]->name) == length &&
		    memcmp(interfaces[i]->name, name, length) == 0)
			return interfaces[i];
	return NULL;
}

static int get_info(struct request *request, json_t **ret, struct error *error)
{
	json_auto_t *names = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(interfaces); i++)
		if (json_push(names, json_string(interfaces[i]->name)) < 0)
			return -ENOMEM;
	*ret = json_pack("{ss ss ss ss sO}", "vendor", "The profd authors", "product", "profd",
			 "version", PROFD_VERSION, "url", "man:profd(8)", "interfaces", names);
	return *ret ? 0 : -ENOMEM;
}

static int get_description(struct request *request, json_t **ret, struct error *error)
{
	const char *name = json_text(request->parameters, "interface");
	const struct interface *interface = interface_find(name, strlen(name));

	if (!interface)
		return error_set(error, -ENOENT, "%s", name);
	*ret = json_pack("{ss}", "description", interface->description);
	return *ret ? 0 : -ENOMEM;
}

EMBED(service_description, "include/varlink/org.varlink.service.varlink");

const struct interface service_interface = {
	"org.varlink.service",
	service_description,
	(const struct method[]){
		{ "GetInfo", .call = get_info },
		{ "GetInterfaceDescription", .call = get_description },
		{ 0 },
	},
};
