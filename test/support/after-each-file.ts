import { stopProcesses } from './processes';

afterAll(() => stopProcesses());
