#include "daemon/model/symptom.h"

const char *const incident_state_names[INCIDENT_STATE_COUNT] = {
	[INCIDENT_MUTED] = "muted",
	[INCIDENT_ROUTINE] = "routine",
	[INCIDENT_RAISED] = "raised",
};

struct figure incident_id(uint32_t incident)
{
	struct figure id;

	snprintf(id.text, sizeof(id.text), "%06x", incident & INCIDENT_ID_MASK);
	return id;
}

uint32_t symptom_labels(struct dict *to, const struct dict *from, uint32_t labels)
{
	struct labels copy = { 0 };

	for (int label = 0; label < LABEL_COUNT; label++)
		if (SYMPTOM_LABELS & LABEL_BIT(label))
			copy.value[label] = dict_add_string(to, dict_label(from, labels, label));
	return dict_add_labels(to, &copy);
}

struct symptom symptom_copy(struct dict *to, const struct dict *from, struct symptom symptom)
{
	symptom.labels = symptom_labels(to, from, symptom.labels);
	symptom.detail = dict_add_string(to, dict_string(from, symptom.detail));
	symptom.cause = dict_add_string(to, dict_string(from, symptom.cause));
	return symptom;
}
