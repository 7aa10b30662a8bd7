package server

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Encodings say how text gets from the database to a key.
//
// The server converts every published row to the stream's encoding, and ends the
// stream at a character that the encoding lacks. So the feed reads text as it
// is stored, or else as UTF-8, and converts only keys to the loaders' encoding.
type Encodings struct {
	Database string
	Loaders  string // empty if the feed cannot tell
	Feed     string
}

func newEncodings(database, loaders string, chosen bool) Encodings {
	const neverConverted = "SQL_ASCII"
	switch {
	case database == neverConverted || loaders == neverConverted:
		return Encodings{database, database, database}
	case loaders != database:
		return Encodings{database, loaders, "UTF8"}
	case chosen || database == "UTF8":
		return Encodings{database, database, database}
	}
	return Encodings{database, "", database} // another driver may well ask for UTF-8
}

// A Charset has the byte for each character of an encoding, other than those of ASCII.
type Charset map[rune]byte

// Append converts text from UTF-8. It returns false if c lacks one of its characters.
func (c Charset) Append(to, text []byte) (_ []byte, ok bool) {
	for _, r := range string(text) {
		b, ok := c[r]
		if r < 0x80 {
			b = byte(r)
		} else if !ok {
			return to, false
		}
		to = append(to, b)
	}
	return to, true
}

// charset asks the server for its own table of the loaders' encoding. It returns
// nil if keys need no conversion, or if a character can take several bytes.
func (e Encodings) charset(ctx context.Context, conn *pgx.Conn) (Charset, error) {
	if e.Loaders == "" || e.Loaders == e.Feed {
		return nil, nil
	}
	var longest int
	err := conn.QueryRow(ctx, "SELECT pg_encoding_max_length(pg_char_to_encoding($1))", e.Loaders).Scan(&longest)
	if err != nil || longest > 1 {
		return nil, err
	}
	charset := make(Charset)
	for b := 0x80; b <= 0xff; b++ {
		const unassigned = "22P05"
		var char []byte
		err := conn.QueryRow(ctx, "SELECT convert($1, $2, 'UTF8')", []byte{byte(b)}, e.Loaders).Scan(&char)
		if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == unassigned {
			continue
		}
		if err != nil {
			return nil, err
		}
		charset[[]rune(string(char))[0]] = byte(b)
	}
	return charset, nil
}
