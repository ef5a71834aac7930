export const dropSingleCommits = `
-- oakum.commit_all replaced these two before the first release, so no release calls them.
drop function oakum.commit_as;
drop function oakum.commit;
`;
