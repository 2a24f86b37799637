export { fetchAllBinaries as setup } from '../../../src/sandbox/binaries.js';
