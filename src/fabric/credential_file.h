/*
 * credential_file.h
 *	  Files on the database host that hold a secret, a token or a key.
 *
 * They are read for each new token, so that they can be rotated.  "option" names the
 * file in errors.  Results are palloc'd, and both functions can throw.
 */
#ifndef PGF_CREDENTIAL_FILE_H
#define PGF_CREDENTIAL_FILE_H

#include "common/compat.h"

/* What OpenSSL can read, for hints. */
#define PGF_PEM_FORM "PEM in ASCII or UTF-8, with LF or CRLF line ends"

/* The bytes after any byte order mark, followed by a NUL. */
extern const char *pgf_read_credential(const char *option, const char *path,
									   size_t *size);

/* A file's only word, which "noun" names in errors. */
extern const char *pgf_read_credential_word(const char *option, const char *path,
											const char *noun);

#endif
