/*
 * credential_file.c
 *	  Files on the database host that hold a secret, a token or a key.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "storage/fd.h"

#include "fabric/server/credential_file.h"
#include "fabric/server/options.h"
#include "pg/text.h"

#define MAX_FILE_KIB 64
#define MAX_FILE_BYTES (MAX_FILE_KIB * 1024)

const char *
pgf_read_credential(const char *option, const char *path, size_t *size)
{
	char *bytes = palloc(MAX_FILE_BYTES + 1);
	int file = OpenTransientFile(path, O_RDONLY | O_NONBLOCK); /* it may be a FIFO */
	ssize_t length = file < 0 ? -1 : read(file, bytes, MAX_FILE_BYTES + 1);
	int read_errno = errno;
	const char *start;

	if (file >= 0)
		CloseTransientFile(file);
	errno = read_errno;
	if (length < 0)
		ereport(
			ERROR, errcode_for_file_access(),
			errmsg("could not read %s \"%s\": %m", option, path),
			errhint("The file must be readable by the user that PostgreSQL runs as."));
	if (length > MAX_FILE_BYTES)
		ereport(ERROR, errcode(ERRCODE_CONFIG_FILE_ERROR),
				errmsg("%s \"%s\" is larger than %d KiB", option, path, MAX_FILE_KIB),
				errhint("Name a file that holds the credential alone."));

	bytes[length] = '\0';
	start = pgf_skip_byte_order_mark(bytes);
	*size = bytes + length - start;
	return start;
}

const char *
pgf_read_credential_word(const char *option, const char *path, const char *noun)
{
	size_t size;
	const char *text = pgf_read_credential(option, path, &size);
	const char *word = pgf_trim(text);

	if (strlen(text) != size || !pgf_is_printable_word(word))
		ereport(ERROR, errcode(ERRCODE_CONFIG_FILE_ERROR),
				errmsg("%s \"%s\" does not hold one %s", option, path, noun),
				errdetail("It is empty, is saved as UTF-16, or has other text."),
				errhint("Save the %s alone, on one line, as ASCII or UTF-8.", noun));
	return word;
}
