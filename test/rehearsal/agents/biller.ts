import { Pool } from 'pg';
import { billerV1, billerV2 } from '../../../examples/deploy-window/agent';

const release = process.env.RELEASE === '1' ? billerV1 : billerV2;
export const biller = release(new Pool({ connectionString: process.env.ORDERS_URL }));
