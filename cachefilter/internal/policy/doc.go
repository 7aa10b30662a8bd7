// Package policy decides which entries leave a full cache.
package policy
