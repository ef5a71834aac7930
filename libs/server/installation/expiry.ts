/** Whether an identity or a join token has expired. One with no expiry never does. */
export function hasExpired({ expiresAt }: Readonly<{ expiresAt?: Date | undefined }>): boolean {
  return expiresAt !== undefined && expiresAt.getTime() < Date.now();
}
