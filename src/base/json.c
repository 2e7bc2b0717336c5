/*
 * json.c
 *	  Parsing JSON with json-c, whose headers no other file includes.
 */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include <json-c/json.h>

#include "base/json.h"

/* About what json-c allocates for an object, an array, and any value within them. */
#define OBJECT_BYTES 800
#define ARRAY_BYTES 400
#define VALUE_BYTES 100
#define MAX_TREE_BYTES ((size_t) 256 << 20)

static struct json_object *
unwrap(const PgfJson *value)
{
	return (struct json_object *) value;
}

static bool
has_type(const PgfJson *value, enum json_type type)
{
	return json_object_is_type(unwrap(value), type);
}

/*
 * Estimates from the text whether its tree would exceed MAX_TREE_BYTES.  A tree can be
 * 300 times the size of its text, and json-c's parser cannot be cancelled.
 */
static bool
tree_is_too_large(const char *text, size_t length)
{
	size_t bytes = 0;
	char quote = '\0';

	for (size_t i = 0; i < length && bytes <= MAX_TREE_BYTES; i++)
	{
		if (quote != '\0' && text[i] == '\\')
			i++;
		else if (quote != '\0')
			quote = (char) (text[i] == quote ? '\0' : quote);
		else if (text[i] == '"' ||
				 text[i] == '\'') /* json-c accepts either quote around a key */
			quote = text[i];
		else if (text[i] == '{' || text[i] == '[')
			bytes += text[i] == '{' ? OBJECT_BYTES : ARRAY_BYTES;
		else if (text[i] == ',' || text[i] == ':')
			bytes += VALUE_BYTES;
	}
	return bytes > MAX_TREE_BYTES;
}

PgfJson *
pgf_json_parse(const char *text, size_t length, const char **problem)
{
	struct json_tokener *tokener;
	struct json_object *root;
	enum json_tokener_error error;

	if (tree_is_too_large(text, length))
	{
		*problem = "too many values";
		return NULL;
	}
	if (length > INT_MAX || (tokener = json_tokener_new_ex(PGF_JSON_MAX_DEPTH)) == NULL)
	{
		*problem = "out of memory";
		return NULL;
	}
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
	root = json_tokener_parse_ex(tokener, text, (int) length);
	error = json_tokener_get_error(tokener);

	if (error == json_tokener_continue)
		*problem = "unexpected end of data";
	else if (error != json_tokener_success)
		*problem = json_tokener_error_desc(error);
	else if (json_tokener_get_parse_end(tokener) != length)
		*problem = "unexpected text after the value";
	else if (!json_object_is_type(root, json_type_object) &&
			 !json_object_is_type(root, json_type_array))
		*problem = "object or array expected";
	else
		*problem = NULL;
	json_tokener_free(tokener);

	if (*problem == NULL)
		return (PgfJson *) root;
	json_object_put(root);
	return NULL;
}

void
pgf_json_free(void *root)
{
	json_object_put(root);
}

bool
pgf_json_is_object(const PgfJson *value)
{
	return has_type(value, json_type_object);
}

bool
pgf_json_is_array(const PgfJson *value)
{
	return has_type(value, json_type_array);
}

const PgfJson *
pgf_json_member(const PgfJson *object, const char *key)
{
	return (const PgfJson *) json_object_object_get(unwrap(object), key);
}

size_t
pgf_json_length(const PgfJson *array)
{
	return pgf_json_is_array(array) ? json_object_array_length(unwrap(array)) : 0;
}

const PgfJson *
pgf_json_element(const PgfJson *array, size_t index)
{
	if (index >= pgf_json_length(array))
		return NULL;
	return (const PgfJson *) json_object_array_get_idx(unwrap(array), index);
}

bool
pgf_json_next(const PgfJson *object, const void **cursor, const char **key,
			  const PgfJson **value)
{
	const struct lh_entry *entry = *cursor;

	if (!pgf_json_is_object(object))
		return false;
	entry = entry ? entry->next : json_object_get_object(unwrap(object))->head;
	if (entry == NULL)
		return false;
	*cursor = entry;
	*key = lh_entry_k(entry);
	*value = lh_entry_v(entry);
	return true;
}

const char *
pgf_json_string(const PgfJson *value)
{
	return has_type(value, json_type_string) ? json_object_get_string(unwrap(value))
											 : NULL;
}

bool
pgf_json_is_true(const PgfJson *value)
{
	return has_type(value, json_type_boolean) && json_object_get_boolean(unwrap(value));
}

bool
pgf_json_int64(const PgfJson *value, int64_t *result)
{
	const char *digits = pgf_json_string(value);
	char *end;
	long long number;

	if (has_type(value, json_type_int))
	{
		*result = json_object_get_int64(unwrap(value));
		return true;
	}
	if (digits == NULL)
		return false;

	errno = 0;
	number = strtoll(digits, &end, 10);
	if (errno != 0 || end == digits || *end != '\0')
		return false;
	*result = number;
	return true;
}

const char *
pgf_json_text(const PgfJson *value)
{
	return json_object_to_json_string_ext(
		unwrap(value), JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}
